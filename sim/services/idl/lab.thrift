// A service whose calls do what a test tells them.

exception Denied {
    1: string why,
}

service Lab {
    /** Notes that `token` has started, waits, and returns it. A negative wait is for the test's gate. */
    i64 run(1: i64 token, 2: i32 millis),
    /** As run, with no answer. */
    oneway void post(1: i64 token, 2: i32 millis),
    /** So many bytes. */
    binary fill(1: i32 length, 2: binary ballast),
    /** The caller's address, the name of the handler's thread, and who has logged in. */
    list<string> whereabouts(),
    /** Fails in the way named. */
    void misbehave(1: string how) throws (7: Denied denied),
    void login(1: string user) throws (1: Denied denied),
    string spell(1: required string first, 2: optional string second, 3: string third = "c", 4: optional i32 fourth = 4),
}
