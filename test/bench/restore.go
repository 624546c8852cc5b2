package main

import (
	"fmt"
	"maps"
	"time"

	"github.com/stretchr/testify/require"

	"ovnlb/ovn/ovsdb"
)

// sweepInterval is the daemon's default.
const sweepInterval = 30 * time.Second

// restore changes every load balancer after a backup of Northbound, puts the backup back, and waits
// until all rows are as before.
func (b *bench) restore() []row {
	small, large := b.timeRestore(b.small*3/10), b.timeRestore(b.large)
	return []row{
		{
			fmt.Sprint("Right after a restore, ", b.small*3/10), fmt.Sprintf("%.1f s", small.Seconds()),
			"within two sweeps", metIf(small <= 2*sweepInterval),
		},
		{measure: fmt.Sprint("Right after a restore, ", b.large), measured: fmt.Sprintf("%.1f s", large.Seconds())},
	}
}

func (b *bench) timeRestore(size int) time.Duration {
	s := b.newSite(siteKind{size: size})
	defer s.close()
	restore := s.NB.Servers.Backup()
	s.each(size, func(i int) { s.complete(s.balancers[i], s.host.Delete(s.balancers[i].Pools[0].Members[0].ID)) })
	s.awaitQuiet()
	want := s.vips()

	took := timed(func() {
		restore()
		require.Eventually(s, func() bool { return maps.Equal(want, s.vips()) },
			patience, time.Duration(size)*time.Millisecond/2, "the rows stay wrong")
	})
	progress("  right again after %.1f s", took.Seconds())
	return took
}

// vips is each load balancer's column of that name.
func (s *site) vips() map[string]string {
	columns := map[string]string{}
	for _, row := range s.NB.Read(ovsdb.Select("Load_Balancer", []string{"name", "vips"}))[0] {
		columns[row.Text("name")] = fmt.Sprint(row.Map("vips"))
	}
	return columns
}
