package sets

import (
	"fmt"
	"iter"
	"net/netip"
	"strings"
)

// Complement covers what is in the range but not allowed. OVN's own != multiplies out, so its
// cost grows exponentially with the number of ranges; this list grows linearly. Rules that allow the
// listed sources would be shorter, but they would override the tenants' own security groups.
func Complement(within netip.Prefix, allowed []netip.Prefix) iter.Seq[netip.Prefix] {
	return func(yield func(netip.Prefix) bool) { yieldComplement(within, allowed, yield) }
}

// Covers reports whether the ranges together hold every address of the prefix.
func Covers(ranges []netip.Prefix, prefix netip.Prefix) bool {
	for range Complement(prefix, ranges) {
		return false
	}
	return true
}

func yieldComplement(within netip.Prefix, allowed []netip.Prefix, yield func(netip.Prefix) bool) bool {
	var inside []netip.Prefix
	for _, prefix := range allowed {
		if prefix.Overlaps(within) {
			if prefix.Bits() <= within.Bits() {
				return true
			}
			inside = append(inside, prefix)
		}
	}
	if len(inside) == 0 {
		return yield(within)
	}
	bits, raw := within.Bits(), within.Addr().AsSlice()
	raw[bits/8] |= 0x80 >> (bits % 8)
	upper, _ := netip.AddrFromSlice(raw)
	return yieldComplement(netip.PrefixFrom(within.Addr(), bits+1), inside, yield) &&
		yieldComplement(netip.PrefixFrom(upper, bits+1), inside, yield)
}

func Braced[T fmt.Stringer](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.String()
	}
	return "{" + strings.Join(texts, ", ") + "}"
}
