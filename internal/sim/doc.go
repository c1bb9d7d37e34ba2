// Package sim runs the real writer, controller, lifecycle and placement on a simulated clock, network and
// store, with models of cells, routers and users, and checks belay's promises as it goes.
//
// A run follows from its seed alone. One goroutine makes every choice and takes one step at a time; it
// lets the server's goroutines come to rest, with testing/synctest, before it looks or chooses again.
//
// Only tests import it. It knows no protocol and no database.
package sim
