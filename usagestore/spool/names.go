package spool

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"sync"
	"time"
)

var (
	spoolName  = regexp.MustCompile(`^usage-spool-[A-Za-z0-9._-]+\.jsonl(\.replay-[A-Za-z0-9._-]+)?$`)
	notesName  = regexp.MustCompile(`^in-flight-[A-Za-z0-9._-]+\.notes$`)
	notInNames = regexp.MustCompile(`[^A-Za-z0-9._-]`)
)

// process is "<host>-<pid>".
var process = sync.OnceValue(func() string {
	host, _ := os.Hostname() // only a hint for people
	return fmt.Sprintf("%.48s-%d", notInNames.ReplaceAllString(host, "_"), os.Getpid())
})

// serial is a number that no process has used, not even an earlier one with this
// host name and pid, as a restarted container has. Serials sort by time.
func serial() string {
	return fmt.Sprintf("%d%09d", time.Now().UnixMicro(), rand.N(1_000_000_000)) //nolint:gosec // unique, not secret
}

func processName() string { return "usage-spool-" + process() + ".jsonl" }

func uniqueName() string { return "usage-spool-" + process() + "-" + serial() + ".jsonl" }

func uniqueNotesName() string { return "in-flight-" + process() + "-" + serial() + ".notes" }

func claimedName(name string) string { return name + ".replay-" + process() + "-" + serial() }

func temporaryName() string { return fmt.Sprintf(".tmp-%d-%s", os.Getpid(), serial()) }
