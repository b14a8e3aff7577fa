// A batch of traces, as a collector receives them.

enum Status { OK, ERROR, CANCELLED }

union Value {
  1: string text
  2: i64 number
  3: double real
  4: bool flag
}

struct Tag {
  1: required string key
  2: required Value value
}

struct Event {
  1: required i64 time
  2: required list<Tag> tags
}

struct Span {
  1: required i64 id
  2: optional i64 parent
  3: required string operation
  4: required i64 start
  5: required i32 duration
  6: required Status status
  7: required bool sampled
  8: required list<Tag> tags
  9: required list<Event> events
  10: required list<i32> samples
  11: optional binary context
}

struct Trace {
  1: required string origin
  2: required map<string, string> labels
  3: required list<Span> spans
}

struct Batch {
  1: required i64 sequence
  2: required list<Trace> traces
}
