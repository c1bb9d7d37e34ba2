// Package diego holds the messages of Diego's BBS API, the rules that say which of them are valid, and the
// forms in which Diego shows them.
//
// It is pure, and imports only model from belay. No function changes its receiver, but a result may share
// parts with it, so treat both as read-only. Validation accepts a nil message, gives Diego's verdict
// within the limits of this package, and returns an error that is Diego's InvalidRequest.
package diego
