//go:build unix

package jsonlog_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/jsonlog"
)

func TestReportsAreThoseOfPerl(t *testing.T) {
	for name, answer := range map[string]string{"usage.jsonl": "report-file.json", "dir": "report-dir.json"} {
		text, err := os.ReadFile(testserver.Reference(t, "perl-data/jsonlog/"+answer))
		require.NoError(t, err)
		var want usagestore.Report
		require.NoError(t, json.Unmarshal([]byte(strings.ReplaceAll(string(text), `"id":`, `"text_id":`)), &want))

		store := open(t, jsonlog.Config{Path: testserver.Reference(t, "perl-data/jsonlog/"+name)})
		got, err := store.Report(t.Context(), usagestore.Filter{})
		require.NoError(t, err)
		assert.Zero(t, store.Stats().Unreadable)
		assert.Equal(t, inPerlsTerms(want), inPerlsTerms(got), name)
	}
}

// inPerlsTerms has the parts of a report that Perl's JsonLog has too, without the noise of its floats.
func inPerlsTerms(r usagestore.Report) []string {
	t := r.Totals
	lines := []string{fmt.Sprintf("%s %d %d %d %d %d %.9f", r.Backend, t.Requests, t.InputTokens, t.OutputTokens, t.TotalTokens, t.ToolCalls, t.TotalCostUSD)}
	group := func(name string, u usagestore.Usage) {
		lines = append(lines, fmt.Sprintf("%s %d %d %.9f", name, u.Requests, u.TotalTokens, u.TotalCostUSD))
	}
	for _, key := range r.ByKey {
		group(key.APIKeyID, key.Usage)
	}
	for _, model := range r.ByModel {
		group(model.Model, model.Usage)
	}
	for _, e := range r.Recent {
		e.ID, e.CachedTokens, e.CacheWriteTokens = 0, 0, 0
		lines = append(lines, fmt.Sprint(e))
	}
	return lines
}

// perlPeer writes so many events by the rules of the Perl module, each line in two parts. It then
// reads the log strictly, and prints the request ids.
const perlPeer = `
use strict; use Fcntl qw(:flock :DEFAULT); use POSIX 'strftime'; use JSON::PP;
my ($path, $count) = @ARGV;
for my $i (1 .. $count) {
	my $id = strftime('%Y%m%d-%H%M%S-', gmtime) . sprintf('%06d', $i);
	my $line = encode_json({id => $id, request_id => "perl-$i", created_at => strftime('%Y-%m-%dT%H:%M:%SZ', gmtime), ok => 1}) . "\n";
	my $f;
	if (-d $path) { sysopen $f, "$path$id.json", O_WRONLY | O_CREAT | O_EXCL or die $! }
	else { open $f, '>>', $path or die $!; flock $f, LOCK_EX or die $! }
	syswrite $f, $line, 20; select undef, undef, undef, 0.0005; syswrite $f, substr $line, 20;
	close $f or die $!;
}
exit if $count;
my %seen; binmode STDOUT, ':utf8';
for my $file (-d $path ? glob "$path*.json" : $path) {
	open my $f, '<', $file or die $!;
	while (my $line = <$f>) {
		my $event = decode_json($line);
		die "bad id in $line" if $event->{id} !~ /^\d{8}-\d{6}-\S+$/ || $seen{$event->{id}}++ || -d $path && $file ne "$path$event->{id}.json";
		print "$event->{request_id}\n";
	}
}`

func TestGoAndPerlShareALog(t *testing.T) {
	if _, err := exec.LookPath("perl"); err != nil && os.Getenv("CI") == "" {
		t.Skip("perl is not installed")
	}
	inBothModes(t, func(t *testing.T, path string) {
		perl := func(count string) []string {
			output, err := exec.Command("perl", "-e", perlPeer, path, count).CombinedOutput()
			assert.NoError(t, err, "%s", output)
			return strings.Fields(string(output))
		}
		stores := []*jsonlog.Store{open(t, jsonlog.Config{Path: path}), open(t, jsonlog.Config{Path: path})}
		require.NoError(t, stores[0].Prepare(t.Context()))

		var want []string
		var writers sync.WaitGroup
		for i, name := range []string{"perl", "a", "b", "c", "zoë"} {
			var ids []string
			for n := range 100 {
				ids = append(ids, fmt.Sprint(name, "-", n+1))
			}
			if want = append(want, ids...); name == "perl" {
				writers.Go(func() { perl("100") })
			} else {
				writers.Go(func() { add(t, stores[i%2], ids...) })
			}
		}
		writers.Wait()
		assert.ElementsMatch(t, want, requestIDs(t, stores[0]))
		assert.Zero(t, stores[0].Stats().Unreadable)
		assert.ElementsMatch(t, want, perl("0"))
	})
}

// childVariable turns the test binary into a process that writes to the log that it names.
const childVariable = "TOLLGATE_TEST_LOG"

// storeUntilKilled prints the request id of each event that is acknowledged.
func storeUntilKilled(path string) {
	store, err := jsonlog.New(jsonlog.Config{Path: path})
	for range 8 {
		go func() {
			for err == nil {
				result, err := store.Store(context.Background(), usagestore.Event{ErrorMessage: strings.Repeat("x", 3000)})
				if err != nil {
					log.Fatal(err)
				}
				fmt.Println(result.RequestID)
			}
			log.Fatal(err)
		}()
	}
	select {}
}

func TestAKilledProcessLosesNoAcknowledgedEvent(t *testing.T) {
	testserver.Slow(t)
	inBothModes(t, func(t *testing.T, path string) {
		var acknowledged []string
		for round := 1; round <= 4; round++ {
			child := exec.Command(os.Args[0])
			child.Env, child.Stderr = append(os.Environ(), childVariable+"="+path), t.Output()
			output, err := child.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, child.Start())
			for lines, n := bufio.NewScanner(output), 1; lines.Scan(); n++ {
				if acknowledged = append(acknowledged, lines.Text()); n == 20*round {
					require.NoError(t, child.Process.Kill())
				}
			}
			require.ErrorContains(t, child.Wait(), "killed")
		}

		stored := map[string]int{}
		for _, id := range requestIDs(t, open(t, jsonlog.Config{Path: path})) {
			stored[id]++
		}
		for _, id := range acknowledged {
			require.Equal(t, 1, stored[id], id)
		}
	})
}
