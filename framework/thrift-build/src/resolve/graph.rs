//! Orders definitions by what they refer to. It does not recurse, since a chain may be of any length.

/// Groups the nodes that can reach each other. A group comes after all that it has edges to, and
/// lists its nodes in ascending order.
pub(super) fn components(edges: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut reversed = vec![Vec::new(); edges.len()];
    for (from, targets) in edges.iter().enumerate() {
        targets.iter().for_each(|to| reversed[*to].push(from));
    }
    // Kosaraju's algorithm.
    let mut seen = vec![false; edges.len()];
    let finished: Vec<_> =
        (0..edges.len()).flat_map(|node| visit(&reversed, node, &mut seen)).collect();
    seen.fill(false);
    let mut groups: Vec<_> =
        finished.iter().rev().map(|node| visit(edges, *node, &mut seen)).collect();
    groups.retain(|group| !group.is_empty());
    groups.iter_mut().for_each(|group| group.sort_unstable());
    groups
}

/// Every node, after all that it has edges to; or else a node that is on a cycle.
pub(super) fn order(edges: &[Vec<usize>]) -> Result<Vec<usize>, usize> {
    let alone = |group: Vec<usize>| match group[..] {
        [node] if !edges[node].contains(&node) => Ok(node),
        _ => Err(group[0]),
    };
    components(edges).into_iter().map(alone).collect()
}

/// Marks the nodes that `start` reaches and that are not yet `seen`, and returns them in post-order.
pub(super) fn visit(edges: &[Vec<usize>], start: usize, seen: &mut [bool]) -> Vec<usize> {
    let (mut finished, mut path) = (Vec::new(), Vec::new());
    let mut next = Some(start);
    loop {
        if let Some(node) = next
            && !std::mem::replace(&mut seen[node], true)
        {
            path.push((node, edges[node].iter().copied()));
        }
        let Some((node, targets)) = path.last_mut() else { return finished };
        next = targets.next();
        if next.is_none() {
            finished.push(*node);
            path.pop();
        }
    }
}
