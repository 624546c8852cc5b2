package driver

import (
	"github.com/go-json-experiment/json"

	"ovnlb/messages"
)

// maxSpecification bounds what one load balancer's proxies are told to serve. Every daemon keeps it in
// memory and every change sends it to the hosts, so without a bound one tenant could slow all the others.
const maxSpecification = 4 << 20

// admitSize refuses a change that leaves the specification both too large and larger than it was.
func admitSize(before, after messages.LoadBalancer) error {
	size, err := specificationSize(after)
	if err != nil || size <= maxSpecification {
		return err
	}
	if was, err := specificationSize(before); err != nil || size <= was {
		return err
	}
	return messages.Unsupported("a load balancer's proxied listeners, L7 policies, pools and members can take at most %d MiB as JSON, "+
		"and these would take %d bytes: shorten or remove some, or move them to another load balancer", maxSpecification>>20, size)
}

// specificationSize counts a disabled listener as if it were enabled, so that switching one is never refused.
func specificationSize(balancer messages.LoadBalancer) (int, error) {
	var objects []any
	for _, listener := range balancer.Listeners {
		if listener.Disabled = false; balancer.Proxies(listener) {
			objects = append(objects, listener)
		}
	}
	for _, pool := range balancer.Pools {
		if pool.Proxied() {
			objects = append(objects, pool)
		}
	}
	var size byteCount
	err := json.MarshalWrite(&size, objects)
	return int(size), err
}

type byteCount int

func (c *byteCount) Write(p []byte) (int, error) {
	*c += byteCount(len(p))
	return len(p), nil
}
