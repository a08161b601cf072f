from photo2strokes.jobs.cli import main

main()
