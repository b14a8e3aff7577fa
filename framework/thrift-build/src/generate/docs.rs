//! Turns an IDL's comment into Markdown that shows the same words and does nothing else: it holds
//! no code to run as a doctest, no link and no HTML.

/// The lines of a doc comment for `comment`.
pub(super) fn lines(comment: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for line in comment.trim_end_matches('*').lines() {
        // Four spaces in a row could open a code block.
        let words = line.trim_start().trim_start_matches('*').split(is_blank);
        let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        let in_paragraph = lines.last().is_some_and(|last| !last.is_empty());
        // Javadoc's `@param` and the like each get a paragraph.
        if in_paragraph && (line.is_empty() || line.starts_with('@')) {
            lines.push(String::new());
        }
        if !line.is_empty() {
            lines.push(escape(&line));
        }
    }
    lines.pop_if(|last| last.is_empty());
    lines
}

/// Spaces, and the characters that rustc or clippy refuse because they cannot be seen.
fn is_blank(c: char) -> bool {
    c.is_whitespace()
        || c.is_control()
        || matches!(c, '\u{ad}' | '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
}

fn escape(line: &str) -> String {
    let mut escaped = String::new();
    // Such a line would make a heading of the one above.
    if line.chars().all(|c| c == '-' || c == '=') {
        escaped.push('\\');
    }
    for (at, c) in line.char_indices() {
        let in_word = || {
            line[..at].ends_with(char::is_alphanumeric)
                && line[at + 1..].starts_with(char::is_alphanumeric)
        };
        if "\\`*[]<>#|~&".contains(c) || c == '_' && !in_word() {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}
