package retention

var ReadNeeds = readNeeds
