// Package pg looks tokens up in a PostgreSQL table or view, and hears of
// revocations through LISTEN and NOTIFY.
//
// A [Store] keeps two connections to the primary. One only listens and sends
// heartbeats, so no lookup can delay a revocation. The other sends all the hashes
// that are waiting in one query. Losing either loses both: the store becomes
// unavailable, invalidates, and connects again after 1, 2, 4 and up to 30 seconds.
//
// Each answered heartbeat proves that every earlier notification has arrived, and
// keeps the store available until [Config.MaxSilence] after it was sent. A revoked
// token therefore stops within that time, whatever the network does.
//
// Where notifications cannot arrive, as behind PgBouncer in transaction mode, the
// store notices when it connects, and marks its rows as uncacheable.
//
// Package sql has a ready table, with the triggers that send the notifications.
package pg
