package stall_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/stall"
)

// peer is a client that takes some time for each read and write, until it is interrupted.
type peer struct {
	http.ResponseWriter
	perStep     time.Duration
	interrupted chan struct{}
}

func (p *peer) step(n int) (int, error) {
	select {
	case <-time.After(p.perStep):
		return n, nil
	case <-p.interrupted:
		return 0, os.ErrDeadlineExceeded
	}
}

func (p *peer) Read([]byte) (int, error)    { return p.step(1) }
func (p *peer) Write(b []byte) (int, error) { return p.step(len(b)) }

func (p *peer) SetReadDeadline(at time.Time) error { return p.SetWriteDeadline(at) }

func (p *peer) SetWriteDeadline(at time.Time) error {
	select {
	case <-p.interrupted:
	default:
		if at.Before(time.Now()) {
			close(p.interrupted)
		}
	}
	return nil
}

func watch(t *testing.T, perStep time.Duration) *stall.Guard {
	client := &peer{perStep: perStep, interrupted: make(chan struct{})}
	guard := stall.Watch(client, httptest.NewRequest(http.MethodPost, "/", client), 30*time.Second)
	t.Cleanup(guard.Close)
	return guard
}

func TestASlowClientAndASilentAnswerAreLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guard := watch(t, 29*time.Second)
		_, err := io.ReadFull(guard.Body(), make([]byte, 100))
		require.NoError(t, err)
		time.Sleep(time.Hour)
		n, err := guard.Write(make([]byte, 10<<20))
		require.NoError(t, err)
		assert.Equal(t, 10<<20, n)
	})
}

func TestAStalledClientIsInterruptedSoonAfterTheTimeout(t *testing.T) {
	for want, use := range map[error]func(*stall.Guard) (int, error){
		stall.ErrStalled:       func(g *stall.Guard) (int, error) { return g.Body().Read(make([]byte, 1)) },
		os.ErrDeadlineExceeded: func(g *stall.Guard) (int, error) { return g.Write([]byte("x")) },
	} {
		synctest.Test(t, func(t *testing.T) {
			guard := watch(t, time.Hour)
			time.Sleep(time.Second)
			began := time.Now()
			_, err := use(guard)
			require.ErrorIs(t, err, want)
			assert.Equal(t, 34*time.Second, time.Since(began)) // on the bubble's clock
		})
	}
}
