// Names that the code generated for a service would like for itself.
include "basics.thrift"

struct Request {}
struct Call {}
struct Future {}
struct Send {}
struct Option {}
struct H {}
struct TouchyClient {}
struct AsyncTouchy {}
struct TouchyProcessor {}
struct TouchyThrowError {}
exception Result {}
exception From {}
exception Refused {}
typedef Result Again

service Empty {}

service Touchy extends basics.Base {
    Request new(1: Request request, 2: Call handler, 3: Future self, 4: optional Send type, 5: H processor),
    void clone(),
    void from(1: i32 client),
    i32 len(),
    string toString(),
    void drop(),
    void Ping(),
    void throw(1: i32 which) throws (1: Result first, 2: Again second, 3: From third, 4: Refused ours, 5: basics.Refused theirs),
    i32 sum(i32 a, i32 b, i32 c, i32 d, i32 e, i32 f, i32 g, i32 h, i32 i, i32 j, i32 k, i32 l, i32 m, i32 n, i32 o, i32 p, i32 q),
    uuid borrow(1: uuid id, 2: list<i8> bytes, 3: set<double> reals, 4: list<binary> blobs, 5: basics.Colour colour = basics.Colour.BLUE),
}
