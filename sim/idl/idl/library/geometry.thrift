include "units.thrift"

struct Point {
  1: units.Metres x
  2: units.Metres y
  3: optional units.Axis facing = units.Axis.Z
}

const Point ORIGIN = { "x": 0, "y": 0 }
