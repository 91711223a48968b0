// Package dbi stores usage events in SQLite or PostgreSQL, in the table that the
// Perl module Langertha::Skeid::UsageStore::DBI uses.
//
// By default [Store.Store] returns once the event is committed, and concurrent
// callers share a commit. With [Config.FlushInterval] it only queues the event.
// With [Config.SpoolDir], a queued event is in a file before Store returns, and an
// event that the database cannot take waits in one until it can. Without a spool, the
// meter's events wait in memory.
//
// An event that is committed or in the spool is stored exactly once, through
// outages, failovers and the death of the process: a write whose outcome is not
// known is only ever repeated in a form that skips the rows that exist.
//
// When a write fails for want of a database, the store reconnects and retries
// once. After that it leaves the network alone for 1, 2, 4 and up to 60 seconds.
// An event that the database refuses is an error for its caller, or for
// [Config.OnLost], and harms no other event.
//
// Sums come from rollups, which triggers keep equal to the table whoever writes to
// it, and which a store builds and updates in the background. [Store.Prune] deletes
// old events and keeps their sums. A program that only reads needs just a [Reader].
package dbi
