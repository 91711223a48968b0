package tokenstore

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
)

// Hash is the SHA-256 of a token. Printing, logging or marshalling one gives a
// mask; only [Hash.Hex] gives its digits.
type Hash [sha256.Size]byte

const hashMask = "sha256:***"

var errBadHash = errors.New("tokenstore: a token hash is 64 hexadecimal digits")

// HashToken returns the hash of the token's bytes.
func HashToken(token string) Hash {
	// A plain conversion would allocate for a token of more than 32 bytes.
	var stack [256]byte
	return sha256.Sum256(append(stack[:0], token...))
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
