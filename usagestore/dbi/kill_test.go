package dbi_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

// childVariable turns the test binary into a process that does a childJob.
const childVariable = "TOLLGATE_TEST_CHILD"

type childJob struct {
	DSN, SpoolDir string
	FlushInterval time.Duration
	Writers       int  // none: only prepare
	Tracked       bool // each event is that of a tracked request, which may take seconds
	From, To      int  // the events to store, if it is not to be killed
	Linger        bool // it exits only once its input ends
	// PruneBefore has it prune and rebuild until it is killed, after it has printed a line.
	PruneBefore time.Time
}

// runChild stores events until it is killed, and prints each acknowledged one's id.
func runChild(encoded string) {
	var job childJob
	if err := json.Unmarshal([]byte(encoded), &job); err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	store, err := dbi.New(dbi.Config{DSN: job.DSN, SpoolDir: job.SpoolDir, FlushInterval: job.FlushInterval, MaxQueued: 20, WriteTimeout: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	if err := store.Prepare(ctx); err != nil {
		log.Fatal(err)
	}
	if job.Tracked {
		trackRequests(store)
	}
	for !job.PruneBefore.IsZero() {
		fmt.Println("at work")
		_, err := store.Prune(ctx, job.PruneBefore)
		if err := errors.Join(err, store.Rebuild(ctx, nil)); err != nil {
			log.Fatal(err)
		}
	}
	if job.To > 0 {
		storeAndClose(store, job)
	}
	if job.Writers == 0 {
		os.Exit(0)
	}
	for range job.Writers {
		go func() {
			for range time.Tick(time.Millisecond) {
				result, err := store.Store(ctx, usagestore.Event{Model: "m", TotalTokens: 1})
				if err != nil {
					log.Fatal(err)
				}
				fmt.Println(result.RequestID)
			}
		}()
	}
	select {}
}

// storeAndClose prints a line once the job's events are stored.
func storeAndClose(store *dbi.Store, job childJob) {
	for _, e := range events(job.From, job.To) {
		if _, err := store.Store(context.Background(), e); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println("stored")
	if job.Linger {
		_, _ = io.Copy(io.Discard, os.Stdin)
	}
	if err := store.Close(context.Background()); err != nil {
		log.Fatal(err)
	}
}

// trackRequests begins 20 requests, and ends the first 10 once all are noted. It stores
// their events and dies before it can say that they are done.
func trackRequests(store *dbi.Store) {
	var noted sync.WaitGroup
	var requests []context.Context
	for _, e := range events(0, 20) {
		noted.Add(1)
		first := sync.OnceFunc(noted.Done)
		calls := 0
		ctx, _, err := store.Track(context.Background(), func() usagestore.Event {
			calls++
			if calls > 1 { // so the round before is on disk
				first()
			}
			return usagestore.Event{RequestID: e.RequestID, TotalTokens: 1}
		})
		if err != nil {
			log.Fatal(err)
		}
		requests = append(requests, ctx)
	}
	noted.Wait()
	for i, e := range events(0, 10) {
		if _, err := store.Store(requests[i], e); err != nil {
			log.Fatal(err)
		}
	}
	self, _ := os.FindProcess(os.Getpid())
	_ = self.Kill()
	select {}
}

func child(t *testing.T, job childJob) *exec.Cmd {
	t.Helper()
	encoded, err := json.Marshal(job)
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), childVariable+"="+string(encoded), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	cmd.Stderr, cmd.SysProcAttr = t.Output(), testserver.DieWithParent()
	return cmd
}

func TestEveryAcknowledgedEventSurvivesKill9ExactlyOnce(t *testing.T) {
	testserver.Slow(t)
	onBothBackends(t, func(t *testing.T, db *database) {
		survivor := db.newStore(dbi.Config{SpoolDir: db.spool})
		random := rand.New(rand.NewPCG(9, 9))
		var acknowledged []string
		for round := range 50 {
			interval := []time.Duration{0, time.Millisecond, 10 * time.Millisecond, time.Hour}[round%4]
			cmd := child(t, childJob{DSN: db.dsn, SpoolDir: db.spool, FlushInterval: interval, Writers: 4})
			stdout, err := cmd.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, cmd.Start())
			for ids, first := bufio.NewScanner(stdout), true; ids.Scan(); first = false {
				acknowledged = append(acknowledged, ids.Text())
				if first {
					time.AfterFunc(time.Duration(random.Int64N(int64(80*time.Millisecond))), func() { _ = cmd.Process.Kill() })
				}
			}
			require.EqualError(t, cmd.Wait(), "signal: killed")
		}

		replayAll(t, survivor)
		assert.Empty(t, db.spooled())
		rows := map[any]int{}
		for _, row := range db.rows() {
			rows[row["request_id"]]++
		}
		for _, id := range acknowledged {
			require.Equal(t, 1, rows[id], id)
		}
		db.assertOnceEach(len(rows))
		t.Log(len(acknowledged), "events acknowledged")
	})
}

func TestRequestsUnderWayAtKill9GetOneRowEach(t *testing.T) {
	testserver.Slow(t)
	for _, interval := range []time.Duration{0, time.Hour} {
		t.Run(fmt.Sprint(interval), func(t *testing.T) {
			onBothBackends(t, func(t *testing.T, db *database) {
				cmd := child(t, childJob{DSN: db.dsn, SpoolDir: db.spool, FlushInterval: interval, Tracked: true})
				require.EqualError(t, cmd.Run(), "signal: killed")
				assert.Len(t, db.spooled(), map[time.Duration]int{time.Hour: 10}[interval], "no note is in a file that Perl replays")

				kept := t.TempDir()
				require.NoError(t, os.CopyFS(kept, os.DirFS(db.spool)))
				for _, dir := range []string{db.spool, kept} { // the second as if the recovery had died too
					db.awaitReplay(db.prepared(dbi.Config{SpoolDir: dir}))
					db.assertOnceEach(20)
					assert.Equal(t, 10*10+10*1, db.number("SELECT sum(total_tokens) FROM usage_events"))
				}
			})
		})
	}
}

func TestEightProcessesPrepareANewDatabaseTogether(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		var children []*exec.Cmd
		for range 8 {
			cmd := child(t, childJob{DSN: db.dsn})
			require.NoError(t, cmd.Start())
			children = append(children, cmd)
		}
		for _, cmd := range children {
			assert.NoError(t, cmd.Wait())
		}
		assert.Equal(t, 5, db.indexes())
	})
}
