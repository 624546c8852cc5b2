package namespace

import (
	"errors"
	"fmt"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// WithDescriptor lends the namespace to a library that enters it by itself.
func (n *Namespace) WithDescriptor(use func(fd int) error) error { return withDescriptor(n.file, use) }

// SetForwarding must be switched on only while a filter decides what may pass between the tenant's subnets.
func (n *Namespace) SetForwarding(on bool) error {
	return n.inside(func() error { return setForwarding(on) })
}

func setForwarding(on bool) error {
	value := map[bool]string{false: "0", true: "1"}[on]
	return errors.Join(sysctl("ipv4/ip_forward", value), sysctl("ipv6/conf/all/forwarding", value))
}

// SetFlowTimeouts sets those of connection tracking, by the ends of their names.
func (n *Namespace) SetFlowTimeouts(timeouts map[string]time.Duration) error {
	return n.inside(func() (err error) {
		for name, timeout := range timeouts {
			err = errors.Join(err, sysctl("netfilter/nf_conntrack_"+name, fmt.Sprint(timeout.Seconds())))
		}
		return err
	})
}

// EndFlows deletes the entries of connection tracking that match.
func (n *Namespace) EndFlows(filter netlink.CustomConntrackFilter) error {
	return n.inside(func() error {
		_, ipv4Err := netlink.ConntrackDeleteFilters(netlink.ConntrackTable, unix.AF_INET, filter)
		_, ipv6Err := netlink.ConntrackDeleteFilters(netlink.ConntrackTable, unix.AF_INET6, filter)
		return errors.Join(ipv4Err, ipv6Err)
	})
}
