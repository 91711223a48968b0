// Package limit holds requests to budgets and rate limits, across any number of proxies.
//
// A [Limit] caps the dollars, tokens or requests of a key id and those under it in each calendar
// period. Make a [Limiter] on the ledger in the usage database, and give it to the meter:
//
//	limits, err := limit.New(limit.Config{Ledger: ledger.New(usage)})
//	err = limits.Set(ctx, limit.Limit{KeyID: "acme", Unit: limit.USD, Max: 500, Per: limit.Month})
//	metering, err := meter.New(meter.Config{Store: usage, Limits: limits})
//
// Before a request runs, [Limiter.Admit] reserves its worst case as a [Hold], or answers with a
// [Refusal]. When it ends, the hold becomes its real cost. Holds come out of a lease, a slice of what
// is left, which the limiter takes from the ledger and renews in the background. So the usual request
// touches no database, and spend passes a budget by one request at most.
//
// [Limiter.List] and [Limiter.Status] tell how much has been used, [Config.OnThreshold] when a
// budget runs low, and [Limiter.Stats] how the limiter is doing.
package limit
