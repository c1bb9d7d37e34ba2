// Package process starts Linux processes and ends them with everything that they started.
//
// A Tree is a leader and all its descendants, also those that left its session or lost their parent. Its
// Wait returns only once all of them have gone, and no process outside it is ever signalled.
package process
