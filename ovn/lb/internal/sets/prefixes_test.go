package sets

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestTheComplementDeniesExactlyWhatIsNotAllowed(t *testing.T) {
	anyAddress := rapid.Custom(func(t *rapid.T) netip.Addr {
		first, third := rapid.SampledFrom([]byte{0, 10, 255}), rapid.SampledFrom([]byte{0, 1, 255})
		return netip.AddrFrom4([4]byte{first.Draw(t, "first"), 0, third.Draw(t, "third"), rapid.Byte().Draw(t, "host")})
	})
	rapid.Check(t, func(t *rapid.T) {
		allowed := []netip.Prefix{netip.MustParsePrefix("::/0")}
		for range rapid.SampledFrom([]int{0, 1, 5}).Draw(t, "choice") {
			allowed = append(allowed, netip.PrefixFrom(anyAddress.Draw(t, "range"), rapid.IntRange(0, 32).Draw(t, "bits")).Masked())
		}
		denied := slices.Collect(Complement(netip.MustParsePrefix("0.0.0.0/0"), allowed))
		require.LessOrEqual(t, len(denied), 32*len(allowed))
		for range 50 {
			source := anyAddress.Draw(t, "source")
			holds := func(prefix netip.Prefix) bool { return prefix.Contains(source) }
			require.NotEqual(t, slices.ContainsFunc(allowed, holds), slices.ContainsFunc(denied, holds), source)
		}
	})
}
