triton:
  program: [python3, train.py]
  recordings: [recorded/*.jsonl]
