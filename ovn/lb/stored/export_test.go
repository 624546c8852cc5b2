package stored

var Stamp = stamp
