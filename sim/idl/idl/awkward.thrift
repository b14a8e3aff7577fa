// Names and comments that must not upset Rust.
include "library/units.thrift"

struct Result { 1: string ok }
struct Option { 1: optional Result some = {} }
struct String { 1: string text = "x", 2: i32 other }
struct Vec { 1: list<Vec> items = [] }
struct Box { 1: optional Box inner }
struct Default { 1: map<double, binary> BTreeMap = { 1: "x" } }
struct Some {}
struct None {}
struct F { 1: required F2 reader, 2: required i32 names, 3: required i32 id, 4: required i32 ty }
struct F2 {}
struct Self { 1: i32 self, 2: i32 super, 3: i32 crate, 4: required i32 type, 5: i32 _, 6: i32 _1 }
enum Ok { Err, Self, Unrecognized, VALUES, name }
enum Empty {}
union Bytes { 1: binary binary, 2: Bytes Unrecognized }
union Nothing {}
exception Error { 1: string source }
typedef binary uuid
typedef list<i32> From
typedef set<Double> Ord
struct Double { 1: double foo }
struct LazyLock { 1: list<string> list, 2: uuid uuid, 3: bool struct, 4: i32 i32 }

struct user_id { 1: i32 fooBar, 2: i32 FooBar, 3: i32 foo_bar, 4: i32 foo_bar_2 }
struct UserId { 1: user_id user_id }

const From match = [1]
const double pi = 3.14159265359
const i32 PI = 3
const i32 UserId = 1

/**
 * ```
 * panic!("a fence");
 * ```
 *
 *     panic!("an indent");
 *
 * ~~~rust
 * panic!("another fence");
 * ~~~
 * -      panic!("in a list");
 * lazily continued
 *
 * [a link], [`Missing`], <b>unclosed, Vec<T>, http://example.com/a_b, &amp;, a_b, _c_, *d*, \e
 * > quoted
 * # heading
 * ===
 *	a tab
 * 1. first
 *       over-indented
 * @param "]" #[attribute] /* not closed
 */
struct Documented {
  /***/ 1: i32 blank
  /**! inner */ 2: i32 bang
  /** / slash */ 3: i32 slash (deprecated = "use `bang`")
}
