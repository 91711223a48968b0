package tokenstore_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/tokenstore"
)

const abcDigits = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

func TestHashIsSHA256OfTheBytes(t *testing.T) {
	assert.Equal(t, abcDigits, tokenstore.HashToken("abc").Hex())
	assert.Equal(t, "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855", tokenstore.HashToken("").Hex())
	assert.NotEqual(t, tokenstore.HashToken("\xe9"), tokenstore.HashToken("é"))
}

func TestParseHash(t *testing.T) {
	for _, digits := range []string{abcDigits, strings.ToUpper(abcDigits)} {
		hash, err := tokenstore.ParseHash(digits)
		require.NoError(t, err)
		assert.Equal(t, tokenstore.HashToken("abc"), hash)
	}
	for _, digits := range []string{"", abcDigits[1:], abcDigits + "00", "g" + abcDigits[1:]} {
		hash, err := tokenstore.ParseHash(digits)
		require.EqualError(t, err, "tokenstore: a token hash is 64 hexadecimal digits")
		assert.Zero(t, hash)
	}
}

func TestHashIsMaskedEverywhere(t *testing.T) {
	render := func(hash tokenstore.Hash) string {
		var out bytes.Buffer
		noTime := &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		}}
		for _, value := range []any{hash, &hash, tokenstore.Invalidation{Hash: hash}, []tokenstore.Hash{hash}} {
			for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%x", "%d", "%q"} {
				fmt.Fprintf(&out, verb, value)
			}
			slog.New(slog.NewTextHandler(&out, noTime)).Info("m", "v", value)
			slog.New(slog.NewJSONHandler(&out, noTime)).Info("m", "v", value)
		}
		return out.String()
	}
	assert.Equal(t, render(tokenstore.HashToken("a")), render(tokenstore.HashToken("b")))
}

func TestAListenerThatPanicsIsLogged(t *testing.T) {
	var log bytes.Buffer
	base := tokenstore.Base{Logger: slog.New(slog.NewTextHandler(&log, nil))}
	base.Invalidate(tokenstore.Invalidation{}) // no listener yet
	base.OnInvalidate(func(tokenstore.Invalidation) { panic("boom") })
	base.Invalidate(tokenstore.Invalidation{Reason: tokenstore.ReasonNotify})
	base.OnInvalidate(nil)
	base.Invalidate(tokenstore.Invalidation{Reason: tokenstore.ReasonNotify})

	assert.Contains(t, log.String(), "reason=notify panic=boom")
	assert.Contains(t, log.String(), "reason=replaced panic=boom")
	assert.Equal(t, 2, strings.Count(log.String(), "\n"))
}
