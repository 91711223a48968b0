package dbi_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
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
	Writers       int // none: only prepare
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
	if job.Writers == 0 {
		os.Exit(0)
	}
	for range job.Writers {
		go func() {
			for ; ; time.Sleep(time.Millisecond) {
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
				if acknowledged = append(acknowledged, ids.Text()); first {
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
