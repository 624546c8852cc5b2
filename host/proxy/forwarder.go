package proxy

import (
	"context"

	"ovnlb/host/forward"
	"ovnlb/host/proxy/life"
)

func (a *actor) forward(e life.Forward) {
	space := a.space
	a.begin(func(ctx context.Context) life.Event {
		var result life.Forwarded
		result.Err = a.host.limitSetup(ctx, func() (err error) {
			if e.Apply {
				err = forward.Apply(space, e.Rules)
			}
			if err == nil && e.EndStranded {
				err = forward.EndStranded(space, e.Rules)
			}
			if err == nil {
				result.Reading, err = forward.Read(space, e.Rules)
			}
			return err
		})
		return result
	})
}
