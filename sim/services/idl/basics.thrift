// The part of mirror.thrift that comes from another file. Apache's compiler reads both.
namespace java tickwire.interop
namespace py basics

enum Colour { RED = 1, GREEN = 2, BLUE = -7 }

typedef i64 Timestamp

struct Point {
    1: required i32 x,
    2: required i32 y,
}

exception Refused {
    1: string why,
    2: i32 code,
}

service Base {
    void ping(),
    i64 add(1: i32 a, 2: i64 b = 40),
}
