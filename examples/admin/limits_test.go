package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLimitsAreSetListedAndDeleted(t *testing.T) {
	data := t.TempDir()
	spoolFile(t, filepath.Join(data, "spool"), `{"created_at":"2020-10-01T12:00:00Z","api_key_id":"acme/alice","total_tokens":5,"cost_total_usd":0.25}`+"\n")
	mustRun(t, "replay", "-data", data)
	limit := func(line string) string { return mustRun(t, append(strings.Fields("limit "+line), "-data", data)...) }

	assert.Regexp(t, `acme +- +usd +ever +UTC +12.5 +0.25 +never\n`, limit("set acme/ -max $12.50 -per Ever"))
	limit("set -key-id acme/alice -max 9 -per daily -unit Requests -model =gpt-* -zone asia/tokyo")
	assert.Regexp(t, `\(all\) +- +tokens +ever +UTC +2000000 +5 +never\n`, limit("set -all -max 2e6 -per ever -unit tokens"))
	limit("set acme -max 20 -per ever")

	assert.Regexp(t, `^key_id,model,unit,per,zone,max,used,resets\nacme,,usd,ever,UTC,20,0.25,never\n`+
		`acme/alice,'=gpt-\*,requests,day,Asia/Tokyo,9,0,\S+T00:00:00\+09:00\n$`, limit("list acme -format csv"))

	limit("delete acme/alice -per day -unit requests -model =gpt-*")
	limit("delete -all -per ever -unit tokens")
	assert.JSONEq(t, `[{"key_id":"acme","model":"","unit":"usd","per":"ever","zone":"UTC","max":20,"used":0.25}]`, limit("list -format json"))

	for line, want := range map[string]string{
		"":                                          "set, list or delete",
		"set -max 1 -per day":                       "a key id or -all",
		"set acme -all -max 1 -per day":             "a key id or -all",
		"set acme -key-id other -max 1 -per day":    "once",
		"set acme -per day":                         "-max is required",
		"set acme -max 1":                           "-per is required",
		"set acme -max 1,5 -per day":                "not a number",
		"set acme -max -1 -per day":                 "zero or more",
		"set acme -max 1 -per fortnight":            "fortnight",
		"set acme -max 1 -per day -zone Mars/Tyras": "Mars/Tyras",
		"delete acme -per day":                      "no limit has",
		"list -format xml":                          "-format",
	} {
		_, err := admin(t, append(strings.Fields("limit "+line), "-data", data)...)
		assert.ErrorContains(t, err, want, line)
	}
	assert.Equal(t, 2, strings.Count(limit("list"), "\n"), "nothing has changed")
}

func TestALimitIsNotSetWhereNoProxyWouldSeeIt(t *testing.T) {
	data := t.TempDir()
	_, err := admin(t, "limit", "set", "acme", "-max", "1", "-per", "day", "-data", data)
	require.ErrorContains(t, err, "no usage database")
	files, err := os.ReadDir(data)
	require.NoError(t, err)
	assert.Empty(t, files)
}
