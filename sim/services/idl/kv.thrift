/** A store of strings. */
service KvService {
    /** The value under `key`, or the empty string. */
    string getValue(1: string key),
    /** The value under each key, in order. */
    list<string> mgetValues(1: list<string> keys),
    /** Stores a value. It always answers true. */
    bool setValue(1: string key, 2: string value),
    /** Stores each value under its key. False, and nothing changes, if the lists differ in length. */
    bool msetValues(1: list<string> keys, 2: list<string> values)
}
