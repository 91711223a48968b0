// Package rollup keeps sums over usage_events, and prunes that table.
//
// The rollups cover the events from one time on and up to one id, which [State] gives. For
// those events, in every snapshot,
//
//	usage_events = usage_rollups + usage_changes
//
// because a trigger appends to usage_changes in the transaction that makes the change. A fold
// moves changes into the rollups, and drops those of events that are not covered. Having seen
// all changes, it may then cover more events by reading them from the same snapshot. So the
// rollups of a large table are built in small steps, by any process, beside its writers.
//
// On PostgreSQL ids are committed out of order. Inserts are therefore changes too, every id is
// covered, and the build goes from the newest events back. On SQLite every time is covered, and
// folds follow the ids, so that an insert need not be written twice.
//
// Prune moves rows into usage_pruned, which has the same form. To the rollups that is a DELETE
// like any other, so they can always be thrown away and built again.
package rollup
