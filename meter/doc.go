// Package meter is a middleware that records one usage event for each request that
// runs a model, whether it succeeds, fails or panics.
//
// It reads the usage off the answer as that passes to the client, and prices it. The
// event is stored before the answer's last bytes are released, so whoever has a whole
// answer has an event.
//
// A client that hangs up is billed too: the handler runs on, so that the usage can
// arrive. If it never does, the counts are estimated and the event's ErrorType is
// [UsageEstimated]. The same goes for the requests that [Meter.Shutdown] cuts off and,
// with a dbi.Store that has a spool, for those of a process that is killed.
//
// With [Config.Limits], a request first reserves the most that it can cost, and is
// refused if a budget or a rate limit has no room for it.
//
// Put the meter inside the authorizer's middleware, which tells it whom to bill.
// On its own it records no key id or provider, unless [Config.Attribute] sets them.
package meter
