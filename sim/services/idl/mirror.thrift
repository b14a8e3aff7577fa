// Every type and every kind of call, for the tests against Apache's libraries. Only uuid is left
// out, which Debian's are too old for.
include "basics.thrift"

namespace java tickwire.interop
namespace py mirror

union Choice {
    1: string text,
    2: i64 number,
    3: basics.Point point,
}

struct Tree {
    1: string label,
    2: list<Tree> children,
}

struct Everything {
    1: bool yes,
    2: bool no,
    3: i8 tiny,
    4: i16 small,
    5: i32 medium,
    6: i64 large,
    7: double real,
    8: string text,
    9: binary blob,
    10: basics.Colour colour,
    11: basics.Timestamp stamp,
    12: basics.Point point,
    13: Choice choice,
    14: Tree tree,
    15: list<bool> flags,
    16: set<string> tags,
    17: map<i32, string> names,
    18: map<string, list<map<basics.Colour, set<i64>>>> nested,
    19: map<double, binary> byReal,
    20: map<string, string> nothing,
    21: optional string absent,
    22: optional i32 preset = 7,
    // Far enough on for the compact protocol's long form, and long enough for its long list header.
    300: list<i16> many,
}

exception Missing {
    1: list<string> keys,
}

service Mirror extends basics.Base {
    /** The value that every implementation builds for itself. */
    Everything sample(),
    /** Whether `value` equals that. */
    bool isSample(1: Everything value),
    Everything reflect(1: Everything value),
    binary reverse(1: binary bytes),
    /** Throws Refused for 1 and Missing for 2, fails in an undeclared way for 3, and else returns. */
    void fail(1: i32 how) throws (1: basics.Refused refused, 2: Missing missing),
    oneway void note(1: string text),
    /** The notes since the last call of this. */
    list<string> takeNotes(),
}

/** Served beside Mirror when the server multiplexes. */
service Greeter {
    string greet(1: string name),
}

/** What a client that is newer than its server would call. */
service Newer extends Mirror {
    void unheardOf(1: Everything value),
}
