// Package spool keeps lines on disk until someone has dealt with them. It knows
// no database: package dbi puts usage events in, and replays them.
//
// Any number of processes, Go or Perl, can share a directory. They keep to one
// rule: whoever holds the flock of a file owns it, and a file that nobody holds
// is anyone's to claim. So the files of a process that dies need no recovery.
//
//	usage-spool-<host>-<pid>.jsonl           written by [Dir.Append]
//	usage-spool-<host>-<pid>-<n>.jsonl       a [Journal]
//	<either of them>.replay-<host>-<pid>-<n>  claimed by a [Reader]
//	rejected/usage-spool-<host>-<pid>.jsonl  written by [Dir.Reject]; never read
//	in-flight-<host>-<pid>-<n>.notes         from [Dir.NewNotes]; not for a Reader, or Perl
//
// Files are private to their account. But if the directory gives its group rights, its
// files get the same, so that accounts of one group can share it.
//
// A crash can leave half a line at the end of a file, which a Reader returns like
// any other line; lines that were already dealt with, which it returns again; or
// a file named .tmp-*, which is a spare copy and can be deleted. It cannot lose a
// line once Append has returned.
package spool
