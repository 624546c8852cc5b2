package agents

import (
	"context"
	"time"
)

// mendInterval is how often the security group of the agents' ports is compared with what they need.
const mendInterval = time.Minute

// mendGroup puts right a group that an earlier release has made or an operator has changed, if that is due.
func (a *Agents) mendGroup(ctx context.Context, owner string, mended *time.Time) error {
	if time.Since(*mended) < mendInterval {
		return nil
	}
	_, err := a.neutron.EnsureGroup(ctx, owner)
	if err == nil {
		*mended = time.Now()
	}
	return err
}
