package meter

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tollgate/tollgate/internal/dialect"
	"github.com/tollgate/tollgate/limit"
)

// Limiter admits requests within their limits. A [*limit.Limiter] is one.
type Limiter interface {
	// Admit returns a hold on the request's worst case, or nil if no limit binds it. An error
	// that is not a [*limit.Refusal] is answered with 503.
	Admit(ctx context.Context, request limit.Request) (*limit.Hold, error)
}

// admit takes the request's hold, or returns why it gets none.
func (x *exchange) admit() error {
	m, q := x.meter, x.inbound
	if m.config.Limits == nil {
		return nil
	}
	request := limit.Request{KeyID: x.keyID, Model: x.spell(q.Model)}
	x.requestedModel = request.Model.Name
	if limiter, ok := m.config.Limits.(*limit.Limiter); ok && !limiter.Binds(x.keyID) {
		return nil // without working out a worst case that nobody needs
	}

	request.Indirect = q.Indirect || q.MoreOthers || x.omitsModel() ||
		dialect.PicksModels(q.Model) || slices.ContainsFunc(q.Others, dialect.PicksModels)
	for _, name := range q.Others {
		if other := x.spell(name); other.Name != request.Model.Name && !slices.Contains(request.Others, other) {
			request.Others = append(request.Others, other)
		}
	}
	request.Worst, request.Unpriced = x.worstCase(&request)
	if q.Route.Unit == dialect.Nothing && request.Worst.USD == 0 {
		return nil // a moderation, which most providers do not charge for
	}
	if q.Tools.Images && q.ImageModel == "" {
		request.Others = append(request.Others, limit.Model{Name: dialect.DefaultImageModel})
	}

	wait := &waitContext{Context: x.request.Context(), closing: m.running.closing}
	defer wait.stop()
	var err error
	x.hold, err = m.config.Limits.Admit(wait, request)
	x.pace.last = time.Now() // the model did not think while the request waited
	return err
}

// omitsModel reports whether the request leaves out the model that its API asks for. An upstream
// may then run its default.
func (x *exchange) omitsModel() bool {
	return x.inbound.Model == "" && x.inbound.Route.Default == dialect.Insert
}

func (x *exchange) spell(model string) limit.Model {
	if model == "" {
		return limit.Model{}
	}
	name, alias := x.inbound.Route.Dialect.Spell(model)
	return limit.Model{Name: name, Alias: alias}
}

// waitContext is the client's context, which also ends when the meter is shut down. The two are
// joined only if someone waits, which the usual request does not.
type waitContext struct {
	context.Context
	closing context.Context

	joining sync.Once
	joined  context.Context
	unjoin  func()
}

func (c *waitContext) Done() <-chan struct{} {
	c.joining.Do(func() {
		joined, cancel := context.WithCancel(c.Context) // which ends with the request
		unwatch := context.AfterFunc(c.closing, cancel)
		c.joined, c.unjoin = joined, func() { unwatch() }
	})
	if c.joined == nil { // the wait is over
		return c.Context.Done()
	}
	return c.joined.Done()
}

func (c *waitContext) Err() error {
	if err := c.Context.Err(); err != nil {
		return err
	}
	return c.closing.Err()
}

func (c *waitContext) stop() {
	c.joining.Do(func() {})
	if c.unjoin != nil {
		c.unjoin()
	}
}

// maxRetryWait is the longest wait that an SDK is asked to sit out.
const maxRetryWait = time.Minute

var limitStatuses = map[limit.Reason]int{
	limit.Spent:      http.StatusPaymentRequired,
	limit.UsedUp:     http.StatusTooManyRequests,
	limit.Busy:       http.StatusTooManyRequests,
	limit.Unpriced:   http.StatusForbidden,
	limit.OtherModel: http.StatusForbidden,
}

// refuseUnadmitted answers a request for which admit has returned err.
func (x *exchange) refuseUnadmitted(err error) {
	m := x.meter
	why, isRefusal := errors.AsType[*limit.Refusal](err)
	switch {
	case isRefusal:
	case m.running.closed.Load():
		m.refuse(x.client, x.request, x.inbound, errShuttingDown)
		return
	default: // its text is not for the client
		if x.request.Context().Err() == nil {
			m.noteLimiterFailed(err)
		}
		why = &limit.Refusal{Reason: limit.Unavailable}
	}

	refusal := dialect.Refusal{Status: http.StatusServiceUnavailable, Message: why.Error()}
	if status, ok := limitStatuses[why.Reason]; ok {
		refusal.Status = status
	}
	if why.Reason == limit.OtherModel && x.omitsModel() {
		refusal.Message = "the request must name its model, since some models have limits of their own"
	}
	if refusal.Status == http.StatusTooManyRequests {
		refusal.Final = why.RetryAfter <= 0 || why.RetryAfter > maxRetryWait
		if !refusal.Final {
			refusal.RetryAfter = why.RetryAfter
		}
		if why.Unit != limit.USD {
			refusal.Unit = string(why.Unit)
		}
		if why.Own != nil {
			x.setQuota(why.Own)
		}
	}
	m.counts.limited.Add(1)
	x.inbound.Refuse(x.client, x.request, refusal)
}

// replaceQuotas puts the key's own rate limits in the answer's headers, in place of those of the
// upstream's account.
func (x *exchange) replaceQuotas() {
	if x.hold == nil {
		return
	}
	dialect.DeleteQuotas(x.Header())
	for _, unit := range [...]limit.Unit{limit.Requests, limit.Tokens} {
		if status, ok := x.hold.Tightest(unit); ok {
			x.setQuota(&status)
		}
	}
}

func (x *exchange) setQuota(status *limit.Status) {
	headers := x.inbound.Route.Dialect.Quotas
	if headers == nil || status.Unit == limit.USD {
		return
	}
	names := &headers.Requests
	if status.Unit == limit.Tokens {
		names = &headers.Tokens
	}
	headers.Set(x.Header(), names, dialect.Quota{Limit: whole(status.Max), Remaining: whole(status.Max - status.Used), Resets: status.Resets})
}

// whole cuts a count down to an integer that is not negative, and that a float holds exactly.
func whole(count float64) int64 { return int64(max(0, min(count, 1<<53))) }
