/** How a thing is sold. */
enum Unit { PIECE = 1, KILOGRAM = 2 }

const i32 MAX_ITEMS = 500

/** One line of an order. */
struct Item {
  1: required string sku
  2: double amount = 1
  3: Unit unit = Unit.PIECE
  4: optional string note
  5: list<Item> parts
}

union Payment {
  1: string card
  2: i64 voucher
}

exception OutOfStock { 1: string sku }
