package lb

const ARPDelay = arpDelay

var Facets = facets
