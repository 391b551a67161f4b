"""The programs that are timed. They import little, so that their own start-up hides nothing."""
