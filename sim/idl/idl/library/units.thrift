typedef double Metres
typedef i64 Seconds

const Seconds MINUTE = 60

enum Axis { X = 1, Y, Z }
