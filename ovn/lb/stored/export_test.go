package stored

var (
	Seal  = seal
	Stamp = stamp
)
