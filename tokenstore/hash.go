package tokenstore

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"unsafe"
)

// Hash is the SHA-256 of a token. Printing, logging or marshalling one gives a
// mask; only [Hash.Hex] gives its digits.
type Hash [sha256.Size]byte

const hashMask = "sha256:***"

var errBadHash = errors.New("tokenstore: a token hash is 64 hexadecimal digits")

// HashToken returns the hash of the token's bytes.
func HashToken(token string) Hash {
	// Sum256 only reads. A conversion would allocate, on every request.
	return sha256.Sum256(unsafe.Slice(unsafe.StringData(token), len(token))) //nolint:gosec // see above
}

// ParseHash reads 64 hexadecimal digits in either letter case.
func ParseHash(digits string) (Hash, error) {
	var h Hash
	if len(digits) != hex.EncodedLen(len(h)) {
		return Hash{}, errBadHash
	}
	if _, err := hex.Decode(h[:], []byte(digits)); err != nil {
		return Hash{}, errBadHash // err quotes a part of the input
	}
	return h, nil
}

// Hex returns the lowercase digits, as a token table holds them.
func (h Hash) Hex() string { return hex.EncodeToString(h[:]) }

// String returns a mask.
func (Hash) String() string { return hashMask }

// Format writes a mask, whatever the verb.
func (Hash) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, hashMask) }

// LogValue returns a mask.
func (Hash) LogValue() slog.Value { return slog.StringValue(hashMask) }

// MarshalText returns a mask, which covers a Hash inside a logged struct.
func (Hash) MarshalText() ([]byte, error) { return []byte(hashMask), nil }
