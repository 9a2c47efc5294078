package queue

// Replace gives node the place of a queued one, which leaves the queue.
func (q *Queue[T]) Replace(queued, node *Node[T]) {
	q.link(node, queued.flow, queued, queued.next)
	q.Remove(queued)
}
