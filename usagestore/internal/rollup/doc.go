// Package rollup keeps sums over usage_events, and prunes that table.
//
// The rollups cover the events from one time on and up to one id, which [State] gives. For
// those events, in every snapshot in which the state is [State.Usable],
//
//	usage_events = usage_rollups + usage_changes
//
// because a trigger appends to usage_changes in the transaction that makes the change. A fold
// moves changes into the rollups, and drops those of events that are not covered. Having seen
// all changes, it may then cover a further chunk of events by reading them from the same
// snapshot. So the rollups of a large table are built in steps, by any process, beside its
// writers. A fold commits only if the state's version is still the one that it has read.
//
// On PostgreSQL ids are committed out of order. Inserts are therefore changes too, every id is
// covered, and the build goes from the newest events back. On SQLite every time is covered, and
// folds follow the ids, so that an insert need not be written twice.
//
// The state is not usable in two cases, and queries then read the events. It is stale after a
// change that the triggers could not describe, until the folds have emptied the rollups and begun
// again. And on SQLite a large chunk is open while it is written, in several transactions.
//
// Prune moves rows into usage_pruned, which has the same form. To the rollups that is a DELETE
// like any other, so they can always be thrown away and built again.
package rollup
