// Package pg looks tokens up in a PostgreSQL table or view, and hears of
// revocations through LISTEN and NOTIFY.
//
// A [Store] keeps two connections to the primary. One only listens and sends
// heartbeats, so no lookup can delay a revocation. The other sends all the hashes
// that are waiting in one query. Losing either loses both: the store becomes
// unavailable, invalidates, and tries to connect again about once a second.
//
// Each answered heartbeat proves that every earlier notification has arrived, and
// keeps the store available until [Config.MaxSilence] after it was sent. A revoked
// token therefore stops within that time, whatever the network does.
//
// Where notifications cannot arrive, as behind PgBouncer in transaction mode or on
// the wrong channel, the store marks its rows as uncacheable. Where it cannot read
// the relation, it is unavailable. [Store.Stats] has the cause of either.
//
// Package sql has a ready table, with the triggers that send the notifications. An
// [Admin] creates or upgrades that table, and manages the tokens in it.
package pg
