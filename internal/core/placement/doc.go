// Package placement decides which cell runs each instance or task. It is pure: cells and requests go in, and a cell
// or the reason for having none comes out for each request. It never promises more memory, disk or ports than a
// cell has.
//
// Where a rule goes:
//
//   - filter.go says which cells may have an instance at all. Add a verdict, its case in reject, and its words
//     in explain.
//   - score.go says which of those is best. Add a field to score, and compare it in beats.
//   - request.go says what an instance asks for. A rule that needs a new manifest field copies it there.
//   - auction.go counts an app's instances by cell and by zone, for the score. A rule about an instance's siblings
//     gets its count there. A request with Prefer or Only skips those counts, and during a handover a slot has two
//     instances.
//   - ports.go picks the ports on the chosen cell.
//
// Place and Rebalance both use the filter and the score, so a new rule holds for both. What a rule may know of a
// cell is in [Cell], which package control fills in. For a new fact about a cell, follow Zone from the cell's
// flag to there.
package placement
