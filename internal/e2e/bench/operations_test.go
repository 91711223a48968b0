package bench_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/tollgate/tollgate/internal/e2e/program"
	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

var outage = flag.Duration("outage", 10*time.Minute, "how long the usage database stays down")

func BenchmarkOutage(b *testing.B) {
	db := testserver.NewPostgres(b, "fsync=on").Database("postgres")
	link := testserver.NewLink(b, db)
	store := newStore(b, dbi.Config{DSN: link.DSN(), SpoolDir: b.TempDir(), FlushInterval: 100 * time.Millisecond})
	check(store.Prepare(context.Background()))
	link.Down()

	const perTick, samples = 20, 10
	var heaps []float64
	events, put, began := 0, storing(store), time.Now()
	tick := time.NewTicker(10 * time.Millisecond)
	defer tick.Stop()
	for len(heaps) < samples {
		<-tick.C
		for range perTick {
			put(events)
			events++
		}
		if time.Since(began) > *outage*time.Duration(len(heaps)+1)/samples {
			heaps = append(heaps, liveHeap()/1e6)
		}
	}
	first, last := heaps[0], heaps[samples-1]
	row(fmt.Sprintf("Live heap in an outage of %v, at 2,000 events a second", *outage),
		fmt.Sprintf("%.1f MB at first, %.1f MB at most, %.1f MB at last", first, slices.Max(heaps), last), "", "", "flat", last < first+1)

	link.Restore()
	for stats := store.Stats(); stats.SpoolFiles > 0 || !stats.Up; stats = store.Stats() {
		time.Sleep(time.Second)
	}
	if rows := testserver.Value[int](b, db, "SELECT count(*) FROM usage_events"); rows != events {
		b.Fatalf("%d events made %d rows", events, rows)
	}
}

func BenchmarkConnecting(b *testing.B) {
	db, ctx := tokenDatabase(b), context.Background()
	usage := newStore(b, dbi.Config{DSN: db.DSN()})
	t := interleave(21, func() seconds {
		store := pgStore(b, db)
		defer store.Close()
		return timed(func() {
			_, _, err := store.Lookup(ctx, tokenstore.HashToken(tokenText(1)))
			check(err)
		})
	}, func() seconds {
		check(usage.Disconnect(ctx))
		return timed(func() { storing(usage)(1) })
	}, func() seconds {
		return timed(func() { db.Exec(b, "SELECT") })
	})
	row("Token store, from `New` to the first answer", duration(t[0]), "one pgx connect and query: "+duration(t[2]), "", "", true)
	row("Usage store, a write that reconnects", duration(t[1]), "the same", "", "", true)
}

func BenchmarkAdmin(b *testing.B) {
	admin, db := program.Build(b, "admin"), tokenDatabase(b)
	run := func(args ...string) (string, seconds) {
		began := time.Now()
		stdout, _, err := program.Run("", admin, args...)
		return must(stdout, err), time.Since(began).Seconds()
	}
	token, issue := run("issue", "-token-dsn", db.DSN(), "-model", "m", "-key-id", "k")
	_, revoke := run("revoke", "-token-dsn", db.DSN(), token)
	row("`admin issue` and `revoke`, among 100,000 tokens", duration(issue)+", "+duration(revoke), "", "", "", true)

	for _, n := range []int{50_000, 500_000} {
		data := b.TempDir()
		check(os.Mkdir(filepath.Join(data, "spool"), 0o700))
		writeSpool(filepath.Join(data, "spool"), n)
		_, replay := run("replay", "-data", data)
		_, report := run("report", "-data", data, "-format", "csv")
		row(fmt.Sprintf("`admin replay` and `report`, %d,000 events, SQLite", n/1000), duration(replay)+", "+duration(report), "", "", "", true)
	}
}
