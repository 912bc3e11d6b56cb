"""The checks of `malformed-request` on one item. Each gives a defect whose `what` goes on from "turn N sends "."""
