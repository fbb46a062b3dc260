tag: "1"
deadline: 600
