# Every type, in every position, and every form that the grammar allows.
include "geometry.thrift"
include 'units.thrift';
cpp_include "<deque>"

namespace * example.everything
namespace py.twisted example (note = "ignored")
namespace smalltalk.category Example-Everything
php_namespace example

typedef Name Alias;  // before what it names
typedef string (encoding = "ascii") Name (since = "1", checked)
typedef list<geometry.Point> cpp_type "std::deque" Path,
senum Weather { "rain", "sun" }

enum Colour {
  RED = -0x2, ORANGE; YELLOW
  GREEN = +10 (pleasant)
  LIME = 10
  LAST = 0x7fffffff
}

struct Scalars {
  1: bool flag
  2: byte tiny
  3: i16 small
  4: i32 medium
  5: i64 large
  6: double real
  7: Alias text
  8: binary raw
  9: uuid id
  10: Colour colour
}

union Choice {
  1: bool flag
  2: string text
  3: Scalars scalars
  4: list<Choice> several
  5: Choice wrapped
  6: double real
}

struct Everything xsd_all {
  1: required Scalars scalars
  2: optional bool flag xsd_optional xsd_nillable
  3: list<bool> flags xsd_attrs { 1: string unit }
  4: set cpp_type "std::unordered_set" <i16> smalls
  5: map<string, list<i64>> series
  6: map<units.Metres, set<list<double>>> by_double
  7: map<geometry.Point, Colour> by_struct
  8: set<Choice> choices
  9: Choice choice
  10: list<Everything> children
  11: optional Everything next
  300: map<bool, binary> far
  0: bool zero
  -7: optional i32 negative
  string unnumbered
}

struct Defaults {
  1: i32 number = ANSWER
  2: optional string text = 'it\'s "so"\n'
  3: list<Colour> colours = [Colour.LIME, RED, 0]
  4: geometry.Point point = geometry.ORIGIN
  5: required bool needed = true
  6: Preferred preferred = {}
  7: Colour colour
}

union Preferred {
  1: i32 first
  2: string second = "two"
}

struct Link {
  1: Link & next
}

exception Refused {
  1: string reason
  2: optional Refused cause
}

/** Large in memory and one byte on the wire, with each way of holding itself. */
struct Wide {
  1: optional Wide next
  2: list<Wide> list
  3: map<i8, Wide> map
  4: set<Wide> set
  5: optional WideChoice choice
  6: required Strings strings
}

union WideChoice {
  1: Wide wide
  2: Strings strings
}

struct Strings {
  1: required Strings16 a; 2: required Strings16 b; 3: required Strings16 c; 4: required Strings16 d
  5: required Strings16 e; 6: required Strings16 f; 7: required Strings16 g; 8: required Strings16 h
}

struct Strings16 {
  1: string a; 2: string b; 3: string c; 4: string d; 5: string e; 6: string f; 7: string g
  8: string h; 9: string i; 10: string j; 11: string k; 12: string l; 13: string m; 14: string n
  15: string o; 16: string p
}

/** Its defaults are on the heap. */
struct Heavy {
  1: list<string> words = [TEXT, TEXT, TEXT, TEXT, TEXT, TEXT, TEXT, TEXT, TEXT, TEXT, TEXT, TEXT]
}

const i32 ANSWER = 0b101010
const i64 LEAST = -9223372036854775808
const i16 NARROWED = units.MINUTE
const i32 FROM_ENUM = Colour.GREEN
const double WHOLE = 3
const double SMALL = -.5e-3
const bool YES = 1
const Name TEXT = "tab\t, back\\slash, é, and enough more words to make it eighty bytes or thereabouts"
const binary RAW = "é\r"
const uuid ID = '{00112233-4455-6677-8899-AABBCCDDEEFF}'
const Colour FAVOURITE = Colour.LIME
const set<double> REALS = [2, 1.5; 2.0]
const set<i8> NONE = {}
const map<list<units.Metres>, double> NESTED = { [1.0 2.0]: 3.0 }
const Path PATH = [geometry.ORIGIN, { "x": 1.5, "facing": units.Axis.X }]
const Choice CHOSEN = { "wrapped": { "several": [{ "flag": true }] } }
