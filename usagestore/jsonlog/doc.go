// Package jsonlog keeps usage events in plain files, with no database. A [Store] is a
// [usagestore.UsageStore] and a [usagestore.Reader].
//
// There are two layouts, those of Perl's UsageStore::JsonLog, and any number of processes,
// Go or Perl, can share either:
//
//	usage.jsonl      [File]: a line for each event, appended under an exclusive flock
//	usage/<id>.json  [Dir]: a file for each event, created exclusively
//
// An event is the JSON of a [usagestore.Event] with an "id", which is the time of writing,
// YYYYMMDD-HHMMSS- in UTC, and then something unique.
//
// Once [Store.Store] has returned nil, the event is on disk. A crash can leave half a line or
// half a file, of an event that was not acknowledged. That harms no other event: reads skip it,
// warn of it, and count it in [Stats].
//
// There is no index, so each read goes through the whole log, in constant memory. To put a large
// log in order it keeps about 40 bytes an event in a temporary file, in [os.TempDir].
package jsonlog
