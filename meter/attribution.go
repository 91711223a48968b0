package meter

import (
	"cmp"
	"context"

	"github.com/tollgate/tollgate/internal/inbound"
)

// Attribution says whom a request is billed to, and at which price.
type Attribution struct {
	// KeyID and Provider are the token's at first.
	KeyID, Provider string
	// Model, if set, is priced before the one that answers. It is for a name that has no
	// price of its own, such as an Azure deployment.
	Model string
	// Region is the residency to price, such as "eu", unless the answer names one. At first it
	// is the location in a Vertex path.
	Region string

	// RequestedModel is the one that the request asks for. Changing it has no effect.
	RequestedModel string
}

// Reprice tells the meter which provider and model serve the request of ctx after all, as
// after a failover. Call it before the answer ends. An empty provider leaves that as it is, and
// an empty model means the one that answers. Outside a metered request it does nothing.
func Reprice(ctx context.Context, provider, model string) {
	x, ok := ctx.Value(inbound.MeterKey{}).(*exchange)
	if !ok {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.attribution.Provider, x.attribution.Model = cmp.Or(provider, x.attribution.Provider), model
}
