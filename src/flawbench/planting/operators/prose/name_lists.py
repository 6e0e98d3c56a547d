"""Given names by gender, and the prefixes and suffixes from which surnames are generated."""


def _split_names(names: str) -> tuple[str, ...]:
    return tuple(names.split())


FEMALE_NAMES = _split_names(
    """Abigail Ada Adelaide Agatha Agnes Alice Amelia Amy Angela Ann Anna Anne Annie Arabella Audrey Augusta
    Barbara Beatrice Becky Bella Bertha Bess Beth Betsy Betty Bridget Caroline Carol Catherine Cecilia Celia
    Charlotte Chloe Claire Clara Constance Cora Cordelia Daphne Deborah Delia Diana Dinah Dora Doris Dorothea
    Dorothy Edith Edna Eleanor Elena Elinor Eliza Elizabeth Ella Ellen Elsie Emily Emma Enid Esther Ethel
    Eunice Eva Fanny Fiona Flora Frances Freda Georgiana Gertrude Gladys Greta Gwen Hannah Harriet Helen Helena
    Henrietta Hester Hetty Hilda Ida Imogen Ines Irene Iris Isabel Isabella Jane Janet Jemima Jennifer Jenny
    Jessica Joan Joanna Josephine Judith Julia Karen Kate Katherine Kitty Laura Lavinia Leah Lena Letitia Lillian
    Linda Lisa Lizzy Lois Louisa Lucy Lydia Mabel Maggie Mara Margaret Maria Marian Marianne Marie Martha Mary
    Matilda Maud Maya Meg Mildred Miriam Molly Nancy Naomi Nell Nina Nora Olivia Patty Paula Penelope Phoebe
    Phyllis Polly Priscilla Rachel Rebecca Rhoda Rosa Rosalind Ruth Sally Sara Sarah Selina Sophia Sophie Stella
    Susan Susanna Sybil Sylvia Tabitha Tess Theresa Ursula Vera Violet Wendy Winifred Zoe"""
)
MALE_NAMES = _split_names(
    """Aaron Abel Adam Alan Albert Alec Alexander Alfred Ambrose Amos Andrew Angus Anthony Archibald Arnold
    Arthur Barnaby Basil Ben Benedict Benjamin Bernard Bertram Brian Caleb Carl Cecil Charles Charlie
    Christopher Clement Colin Conrad Cornelius Cyril Dan Daniel David Dennis Dick Dominic Donald Douglas Duncan
    Edgar Edmund Edward Edwin Elias Eric Ernest Ethan Eugene Ezra Felix Francis Frank Fred Frederick Gabriel
    Geoffrey George Gerald Gideon Gilbert Giles Godfrey Gregory Harold Harry Hector Henry Herbert Horace Hugh
    Hugo Humphrey Ian Isaac Ivan Jack Jacob James Jasper Jeremy Jim Joe Joel John Jonathan Joseph Joshua Josiah
    Julian Kevin Laurence Leo Leonard Lewis Liam Lionel Louis Lucas Luke Malcolm Marcus Matthew Maurice Max
    Michael Nathan Nathaniel Ned Neil Nicholas Nick Noah Oliver Oscar Oswald Owen Patrick Paul Peter Philip Ralph
    Raymond Reuben Richard Robert Roderick Roger Roland Rufus Rupert Samuel Sebastian Seth Sid Silas Simon
    Stephen Theodore Thomas Tim Timothy Tobias Tom Victor Vincent Walter Wilfred William"""
)
SURNAME_PREFIXES = _split_names(
    """Ac Al Alder Ash At Bar Bel Black Brad Bram Brock Cal Car Chad Cran Dal Dar Den Dun El Ever Far Fen Gar
    Gres Had Hal Har Hol In Kel Kim Lang Lat Lin Mar Mel Mid Nor Oak Or Pem Pen Rad Red Rid Sed Sel Shel Stan
    Tal Thorn Tor Wal War Wen Whit Win Yar"""
)
SURNAME_SUFFIXES = _split_names(
    "by combe cott croft dale den don field ford ham hurst ings lands ley low more ridge sey ton well wick wood worth"
)
